"""For teaching: practice questions, small worked examples, their pictures, and the live page."""
