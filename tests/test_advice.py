"""The advice of an error message, followed to the letter, gives a config that works."""

import itertools
import re

import pytest
from conftest import plan_of, write

from builder.spec import ConfigError
from builder.training.readiness import require_trainable

pytestmark = pytest.mark.quick


def complaint(text):
    try:
        require_trainable(plan_of(text))
    except ConfigError as error:
        return str(error)
    return None


def with_key(text, message):
    """Follows "add `key: value`" or "change `key` to `value`", for a key at the margin."""
    if added := re.search(r"add `((?:allow|head): .*?)`", message):
        return f"{text}\n{added[1]}"
    key, value = re.search(r"change `(\w+)` to `(.*?)`", message).groups()
    return re.sub(rf"(?m)^{key}:.*", "", text) + f"\n{key}: {value}"


NEEDS = {
    "any_filters": "input: [8, 8, 3]\nlayers: [conv: 12]",
    "uneven_stride": "input: [7, 7, 3]\nlayers: [conv: {filters: 8, stride: 3, padding: 0}]",
    "any_input": "input: [3, 8, 8]\nlayers: [conv: 8]",
    "all": "input: [3, 7, 8]\nlayers: [conv: {filters: 12, stride: 3, padding: 0}]",
}


@pytest.mark.parametrize("rule", NEEDS)
@pytest.mark.parametrize("given", ["", "allow: []", "allow: any_filters", "allow: [Any_Input]", "extends: parent.yaml"])
def test_allowing_one_thing_more(rule, given):
    write("allow: [uneven_stride]", "parent.yaml")
    text, followed = f"{NEEDS[rule]}\nhead: {{}}\n{given}", 0
    while message := complaint(text):
        text, followed = with_key(text, message), followed + 1
        assert followed <= (3 if rule == "all" else 1), message


def test_each_stride_and_padding_that_is_offered_fits_both_sides():
    config, tried = "input: [%d, %d, 1]\nlayers: [conv: {filters: 2, kernel: %d, stride: %s, padding: %s}]\nhead: {}", 0
    for *sizes, stride, padding in itertools.product((7, 12), (8, 9, 12), (2, 5), (2, 3, 4), (0, 1)):
        for strides, paddings in re.findall(
            "use stride (.*?), or padding (.*?),", complaint(config % (*sizes, stride, padding)) or ""
        ):
            others = [(each, padding) for each in strides.split(" or ")] + [
                (stride, each) for each in paddings.split(" or ")
            ]
            assert [complaint(config % (*sizes, *other)) for other in others] == [None] * len(others)
            tried += 1
    assert tried > 30


@pytest.mark.parametrize("head", ["", "head:"])
@pytest.mark.parametrize(
    ("ending", "removed"),
    [
        ([], 0),
        (["flatten"], 0),
        (["global_pool"], 0),
        (["flatten", "dense: 64"], 0),
        (["flatten", "dense: 10"], 1),
        (["flatten", "dense: 64", "dense: {units: 5, activation: softmax}"], 1),
        (["flatten", "dense: {units: 1, activation: sigmoid}"], 1),
        (["flatten", "dense: {units: 10, activation: none}", "activation: softmax"], 2),
    ],
)
def test_giving_a_network_its_head(ending, removed, head):
    def config(layers):
        return f"input: [8, 8, 3]\n{head}\nlayers: [{', '.join(['conv: 4', *layers])}]"

    message = complaint(config(ending))
    names = re.search("remove (.*) from `layers`", message)
    assert len(names[1].split(" and ") if names else []) == removed
    assert complaint(with_key(config(ending[: len(ending) - removed]), message)) is None


# The lines after `input`, the advice, and what following it replaces with what.
CASES = [
    (
        "layers: [conv: 4, activation: tanh]",
        "write `conv: {filters: 4, activation: none}`",
        "conv: 4",
        "conv: {filters: 4, activation: none}",
    ),
    (
        "layers: [conv: {filters: 4, kernel: 1}, activation: tanh]",
        "add `activation: none` here",
        "kernel: 1",
        "kernel: 1, activation: none",
    ),
    ("layers: [flatten, dense: 10]", "remove this one", ", dense: 10", ""),
    (
        "layers: [flatten, dense: {units: 10, activation: none}]",
        "set `output_layer: false`",
        "head: {}",
        "head: {output_layer: false}",
    ),
    (
        "layers: [flatten, dense: 10]\nhead: {output_layer: false}",
        "write `dense: {units: 10, activation: none}`",
        "dense: 10",
        "dense: {units: 10, activation: none}",
    ),
    ("layers: [pool]\nhead: {dense: [32, 10]}", "remove the last 10", ", 10", ""),
    ("layers: [pool]\nhead: {dense: [32, 10]}", "add `activation: relu` to the head", "10]", "10], activation: relu"),
    ("layers: [conv: 12]", "use 8 or 16", "12", "16"),
    ("layers: [conv: 8, conv: {filters: 4, groups: 3}]", "use a divisor of 4", "groups: 3", "groups: 4"),
    (
        "layers: [conv: {filters: 4, norm: group}]",
        "use a divisor of 4",
        "norm: group",
        "norm: {type: group, groups: 2}",
    ),
    ("layers: [conv: 4, shuffle: 3]", "use a divisor of 4", "shuffle: 3", "shuffle: 2"),
    ("layers: [slice: [2, 9]]", "such as [0, 3]", "[2, 9]", "[0, 3]"),
    ("layers: [residual: [conv: 4]]", "use project or pad", "[conv: 4]", "{layers: [conv: 4], shortcut: pad}"),
    ("layers: [residual: [conv: 2]]", "added; use project\n", "[conv: 2]", "{layers: [conv: 2], shortcut: project}"),
    (
        "layers: [residual: {shortcut: project, layers: [conv: {filters: 4, padding: 0}]}]",
        "use `same` padding",
        "padding: 0",
        "padding: same",
    ),
    (
        "layers: [conv: {filters: 8, init: whiten}]",
        "use `filters: 54`, and add `allow: [any_filters]`",
        "layers: [conv: {filters: 8",
        "allow: [any_filters]\nlayers: [conv: {filters: 54",
    ),
    ("layers: [dense: {units: 4, init: identity}]", "use he_normal", "identity", "he_normal"),
    (
        "layers: [conv: {filters: 4, norm: batch, bias_epochs: 1}]",
        "set `frozen: true` and `bias: true`",
        "batch",
        "batch, frozen: true, bias: true",
    ),
    ("layers: [conv: {filters: 4, padding: 9, pad_mode: reflect}]", "use zero", "reflect", "zero"),
    ("layers: [conv: {filters: 4, stride: 2, dilation: 2}]", "set one of them to 1", "stride: 2", "stride: 1"),
    ("layers: [pool: {padding: same, ceil: true}]", "remove it", ", ceil: true", ""),
    ("layers: [conv: {filters: 4, activation: step}]", "use sigmoid", "step", "sigmoid"),
    (
        "layers: [pool]\nhead: {outputs: 1}",
        "set task to binary or regression",
        "outputs: 1",
        "outputs: 1, task: binary",
    ),
    ("layers: [pool]\nhead: {dense: 4, init: zeros}", "use glorot_uniform", "zeros", "glorot_uniform"),
    ("layers: [pool]\nhead: {activation: tanh}", "remove it", "activation: tanh", ""),
    ("layers: [pool]\nwidth: 2", "remove it", "width: 2", ""),
    ("layers: [pol]", "did you mean 'pool'", "pol", "pool"),
    ("layers:\n  - conv: 16\n    - pool", "check the indentation", "    - pool", "  - pool"),
    ("layers:\n  - conv: 16\n      - pool", "check the indentation", "      - pool", "  - pool"),
    ("layers:\n  - pool\n    - flatten", "check the indentation", "    - flatten", "  - flatten"),
    ("layers:\n  - pool\n    - conv: 4", "check the indentation", "    - conv", "  - conv"),
    ("layers:\n  - conv: {filters: 4}\n - pool", "check the indentation", "\n - pool", "\n  - pool"),
]


@pytest.mark.parametrize(("lines", "advice", "old", "new"), CASES)
def test_other_advice(lines, advice, old, new):
    text = f"input: [8, 8, 3]\n{lines}" + ("" if "head" in lines else "\nhead: {}")
    assert advice in f"{complaint(text)}\n"
    assert complaint(text.replace(old, new)) is None
