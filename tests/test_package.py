import zipfile
from pathlib import Path

from conftest import python
from hatchling.builders.wheel import WheelBuilder
from PIL import Image

ROOT = Path(__file__).parents[1]


def test_the_wheel_works_outside_the_checkout(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall("site")
    site = str(tmp_path / "site")
    assert python("-c", "import zoo; print(zoo.CONFIGS)", PYTHONPATH=site).out.startswith(site)
    Image.new("RGB", (40, 30), "skyblue").save("photo.jpg")
    assert python("-c", "import zoo; print(zoo.weights()['fast'])", PYTHONPATH=site).out.startswith(site)
    assert python("-m", "builder", "predict", "small", "photo.jpg", "--json", PYTHONPATH=site).json[0]["label"]
    result = python("-m", "builder", "train", "digits", "--set", "train.epochs=1", "--json", PYTHONPATH=site)
    assert Path(result.json["saved_model"], "saved_model.pb").exists()
