"""Many variants and seeds: calculated first, then trained as ordinary runs, then compared."""
