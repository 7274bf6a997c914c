"""python -m benchmarks.commands [COMMAND...] [--checkout DIR]: each command and its Python call, small and large."""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from builder.report.text import table

ROOT = Path(__file__).parents[1]
PHOTOS = 750
SWEEP = """
models: small
grid:
  layers.0.conv.filters: [8, 16, 32, 64, 128]
  layers.3.conv.kernel: [1, 3, 5, 7]
  layers.4.conv.filters: [16, 32, 64, 128, 256]
  layers.7.conv.kernel: [1, 3, 5, 7]
  layers.8.conv.filters: [32, 64, 128, 256, 512]
  head.dense: [[], [32], [64], [128], [64, 64]]
"""
# The call is timed the second time, when the libraries are loaded.
TIMED_CALL = """
import sys, time, builder, zoo
from builder import show
for _ in range(2):
    started = time.perf_counter()
    eval(sys.argv[1])
print(time.perf_counter() - started)
"""


class Case(NamedTuple):
    command: str
    call: str = ""  # where Python has one


CASES = [
    Case("list"),
    Case("schema"),
    Case("new mine{number} --from resnet20"),
    Case("summary lenet5", "builder.load('lenet5')"),
    Case("summary deep.yaml", "builder.load('deep.yaml')"),
    Case("practice lenet5 -o sheet{number}.html", "builder.practice('lenet5')"),
    Case("practice vgg16 -o sheet{number}.html", "builder.practice('vgg16')"),
    Case("check lenet5", "zoo.load('lenet5')"),
    Case("check densenet100", "zoo.load('densenet100')"),
    Case("code lenet5", "builder.code('lenet5')"),
    Case("code densenet100", "builder.code('densenet100')"),
    Case("import digits.keras -o {number}.yaml", "builder.load('digits.keras')"),
    Case("import resnet20.keras -o {number}.yaml", "builder.load('resnet20.keras')"),
    Case("data photos", "builder.read_data('photos')"),
    Case("data cifar10", "builder.read_data('cifar10')"),
    Case("train digits", "builder.train('digits')"),
    Case("evaluate zoo:digits", "builder.evaluate('zoo:digits')"),
    Case("evaluate zoo:medium", "builder.evaluate('zoo:medium')"),
    Case("predict zoo:medium photo.jpg", "builder.predict('zoo:medium', 'photo.jpg')"),
    Case("predict efficientnet-b0 photo.jpg", "builder.predict('efficientnet-b0', 'photo.jpg')"),
    Case("predict efficientnet-b0 photos", "builder.predict('efficientnet-b0', 'photos')"),
    Case("decide zoo:digits --accuracy 0.9", "builder.decide('zoo:digits', accuracy=0.9)"),
    Case("decide zoo:medium --accuracy 0.95", "builder.decide('zoo:medium', accuracy=0.95)"),
    Case("audit zoo:digits", "builder.audit('zoo:digits')"),
    Case("audit zoo:medium", "builder.audit('zoo:medium')"),
    Case("similar zoo:digits photo.jpg", "builder.similar('zoo:digits', 'photo.jpg')"),
    Case("similar zoo:fast photo.jpg", "builder.similar('zoo:fast', 'photo.jpg')"),
    Case("export zoo:digits --format onnx", "builder.export_model('zoo:digits', 'onnx')"),
    Case("export zoo:resnet20 --format litert-int8", "builder.export_model('zoo:resnet20', 'litert-int8')"),
    Case("compare small medium", "builder.compare('small', 'medium')"),
    Case("compare {zoo}", "builder.compare(zoo.names())"),
    Case("show architecture resnet50 -o {number}.png", "show.architecture(builder.load('resnet50'))"),
    Case("show mistakes zoo:medium -o {number}.png", "show.mistakes(builder.open('zoo:medium'))"),
    Case("sweep sweep.yaml --dry-run", "zoo.study('sweep.yaml')"),
    Case("search digits --budget params=20000 --trials 4 --out search{number}"),
]


def lay_out_inputs() -> None:
    import zoo

    Path("deep.yaml").write_text("input: [32, 32, 3]\nlayers:\n" + "  - conv: {filters: 16}\n" * 10_000)
    Path("sweep.yaml").write_text(SWEEP)
    Image.effect_mandelbrot((1600, 1200), (-2, -1, 1, 1), 50).convert("RGB").save("photo.jpg")
    for number in range(PHOTOS):
        path = Path("photos", f"class{number % 5}", f"{number}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        colours = [Image.effect_noise((34, 26), 64).resize((341, 256), Image.Resampling.BICUBIC) for _ in "RGB"]
        Image.merge("RGB", colours).save(path)
    for name in ("digits", "resnet20"):
        Path(f"{name}.keras").write_bytes((zoo.WEIGHTS / name / "model.keras").read_bytes())


def python(*arguments: str) -> tuple[float, str]:
    """The seconds that the process took, and its output."""
    started = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{shlex.join(arguments)} failed:\n{done.stderr}")
    return time.perf_counter() - started, done.stdout


def measured(case: Case, number: int) -> list[str]:
    import zoo

    seconds = []
    for time_round in ("a", "b"):
        command = case.command.format(number=f"{number}{time_round}", zoo=" ".join(zoo.names()))
        seconds.append(python("-m", "builder", *command.split())[0])
    if case.call:
        seconds.append(float(python("-c", TIMED_CALL, case.call)[1].splitlines()[-1]))
    title = case.command.split(" -o ")[0].split(" --out ")[0].format(number="", zoo="(the whole zoo)")
    return [title, *(f"{value:.2f}" for value in seconds), ""][:4]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*", metavar="COMMAND")
    parser.add_argument("--checkout", type=Path, default=ROOT, help="another version of the project, to compare with")
    options = parser.parse_args()
    cases = [case for case in CASES if not options.commands or case.command.split()[0] in options.commands]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(PYTHONPATH=str(options.checkout.absolute()), CNN_BUILDER_CACHE=f"{scratch}/cache")
        os.chdir(scratch)
        lay_out_inputs()
        rows = [["import keras, for comparison", *(f"{python('-c', 'import keras')[0]:.2f}" for _ in range(2)), ""]]
        rows += [measured(case, number) for number, case in enumerate(cases)]
    print(table(["Command", "First use, s", "Again, s", "From Python, s"], rows))


if __name__ == "__main__":
    main()
