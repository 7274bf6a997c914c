"""Files as people type and save them, and files that are past the limits."""

from pathlib import Path

import pytest
from conftest import plan_of, write

import zoo
from builder.api.designing import locate

pytestmark = pytest.mark.quick

INPUT = "input: [32, 32, 3]\n"


def test_the_fields_type_decides_what_a_scalar_means():
    config = plan_of(INPUT + "layers: []\nname: no\ndescription: 3:2\ntrain: {learning_rate: 1e-3, epochs: 010}").config
    assert (config.name, config.description, config.train.learning_rate, config.train.epochs) == (
        "no",
        "3:2",
        0.001,
        10,
    )
    assert plan_of(INPUT + "layers: [conv: {filters: 8, bias: off}]").params == 216


def test_anchors_and_merges_work():
    plan = plan_of(INPUT + "layers:\n- conv: &a {filters: 8, kernel: 5}\n- conv: {filters: 4, <<: *a}\n- conv: *a")
    assert [node.account.params for node in plan.layers] == [608, 804, 808]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_files_from_windows_editors_give_the_same_model(encoding, newline):
    text = locate("vgg16").read_text(encoding="utf-8").replace("\n", newline)
    Path("vgg16.yaml").write_bytes((("\ufeff" if encoding == "utf-16-be" else "") + text).encode(encoding))
    assert zoo.summary("vgg16.yaml") == zoo.summary("vgg16")


def test_a_tab_before_a_comment_is_harmless():
    assert plan_of("input: [8, 8, 1]\t# grey\nlayers:\t# one\n  - conv: 8\t# filters").params == 80


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
ALIAS_TOWER = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} {'[' * 50}*a{n}{']' * 50}\n" for n in range(60))
BLOCK_BOMB = "blocks:\n  b0: [pool]\n" + "".join(f"  b{n + 1}: [{f'b{n}, ' * 9}]\n" for n in range(15))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (INPUT + "layers: [conv: {filters: yes}]", "2: layers.0.conv.filters: 'yes' should be a whole number"),
        (INPUT + "layers: [conv: {filters: 8, kernel: 3:2}]", "'3:2' should be a whole number"),
        (INPUT + "layers: []\n\nlayers: []", "4: layers: is given twice (first on line 2)"),
        ("", "1: the file is empty"),
        ("# only a comment\n", "1: the file is empty"),
        ("- conv", "not a set of `key: value` lines"),
        (INPUT + "layers:\n\t- pool", "3: not valid YAML: found character that cannot start any token"),
        (INPUT + "layers:\n\t- pool", "this line has a tab"),
        (INPUT + "layers:\xc2\xa0[]\nhead: {}", "has no-break spaces"),
        (INPUT + "layers: []\n---\nlayers: []", "4: a second document"),
        (INPUT + "description: caf\xe9 au lait\n", "2: invalid trailing UTF-8 octet; save the file as UTF-8"),
        (INPUT + "layers: !!python/object/apply:os.system [touch ran]", "2: layers: YAML tags are not allowed"),
        (INPUT + "layers: &self [*self]", "needs a finished &self"),
        (ALIAS_BOMB, "past the limit of 500,000 values"),
        (ALIAS_TOWER, "deeper than the limit of 100"),
        ("a: " + "[" * 200, "deeper than the limit of 100"),
        ("a: " + "[" * 100_000, "nest"),
        ("#" * 2_000_001, "larger than the limit of 2,000,000 bytes"),
        (INPUT + BLOCK_BOMB + "layers: [b15]", "past the limit of 500,000 values"),
        (
            INPUT + "layers: [conv: {filters: 8, repeat: 1000000000}]",
            "2: layers.0.conv.repeat: this makes 1,000,000,000",
        ),
        (INPUT + "layers: [sequence: {layers: [], repeat: 1000000000}]", "past the limit of 50,000"),
        (INPUT + "layers: " + "[residual: " * 25 + "[]" + "]" * 25, "deeper than the limit of 20"),
        (INPUT + "layers: [concat: {branches: [[], []], repeat: 20000}]", "more than 10^18 channels"),
    ],
    ids=lambda value: value[-30:],
)
def test_bad_files_get_a_line_and_a_cause(cli, content, message):
    Path("bad.yaml").write_bytes(content.encode("latin-1"))
    result = cli("summary", "bad.yaml")
    assert result.status == 2
    assert result.err.startswith("bad.yaml")
    assert message in result.err


@pytest.mark.parametrize("command", ["check", "train"])
def test_a_400_gb_dense_layer_is_calculated_but_not_built(cli, command):
    path = write("input: [100, 100, 1]\nlayers: []\nhead:\n  dense: [10000000]")
    assert cli("summary", path, "--json").json["layers"][1]["params"] == 100_010_000_000
    result = cli(command, path)
    assert result.status == 2
    assert "model.yaml:4: head.dense: dense1 has 100,010,000,000 parameters" in result.err
    assert "400.4 GB, past the limit of 4.0 GB" in result.err


def test_ten_thousand_layers_are_below_the_limits(cli):
    path = write(INPUT + "layers:\n" + "  - conv: {filters: 4, stride: 2}\n" * 10_000)
    assert cli("summary", path, "--json").json["params"] == 112 + 9_999 * 148
