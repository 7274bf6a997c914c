"""The ImageNet weights that can be downloaded, and the zoo model that each fits."""

from typing import NamedTuple

from builder.spec.recipe import Normalize

IMAGENET = Normalize(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
IMAGENET_GREY = IMAGENET.for_channels(1)


class Pin(NamedTuple):
    model: str
    commit: str
    sha256: str
    bytes: int
    crop: float = 0.875  # the share of a picture's shorter side that the weights expect to see
    outputs: int = 1000


PINS = {
    "timm/convnext_atto.d2_in1k": Pin(
        "convnext-atto",
        commit="435c0a8d02d5b872e90c8cde36887465982cb399",
        sha256="0f70bc49f1896c8c15af857d2d1d418abfaf097a62b4e29a35e6e65b752f5953",
        bytes=14_794_436,
    ),
    "timm/convnext_tiny.fb_in22k": Pin(
        "convnext-tiny",
        commit="342f2588bb2ea79d793d0712c9be16ec6ae0149a",
        sha256="2b40f8d53b566a8c08c0c75f93ff5ac6fa33bd213afb27ee40766af7ffe5943b",
        bytes=178_481_432,
        outputs=21_841,
    ),
    "timm/efficientnet_b0.ra_in1k": Pin(
        "efficientnet-b0",
        commit="1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a",
        sha256="d569899762ea9b1384ee07f4af64805cf8caa1c55f9253ebb1080dc40e87a2cd",
        bytes=21_355_344,
    ),
    "timm/mobilenetv2_100.ra_in1k": Pin(
        "mobilenet-v2",
        commit="5afa12513b048c79b9147a5d210e9bdc50035481",
        sha256="55ea4fb3a96010b933710ebf44fc965b070d5cd054d3f35e44f2d1320b4a714e",
        bytes=14_184_144,
    ),
    "timm/mobilenetv3_large_100.ra_in1k": Pin(
        "mobilenet-v3-large",
        commit="96f46a1c52932f27492dff66c72378eb99b443a7",
        sha256="f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85",
        bytes=22_058_321,
    ),
    "timm/mobilenetv3_small_100.lamb_in1k": Pin(
        "mobilenet-v3-small",
        commit="76b303ec28c466e9df37f4745dfb7aef20ab87ae",
        sha256="46d2c063b18125884c48937afa4c49e18128869e52e8db96df48bf0a4d7ff697",
        bytes=10_241_912,
    ),
    "timm/mobilenetv4_conv_small.e2400_r224_in1k": Pin(
        "mobilenet-v4-small",
        commit="331fb803779522b685cf942e15f914fb6741c1eb",
        sha256="7a7102ec18f62bbfb555b6fe829bbb5af749516b84174926c29ffdfdfc03aec4",
        bytes=15_223_016,
    ),
    "timm/resnet18.a1_in1k": Pin(
        "resnet18",
        commit="491b427b45c94c7fb0e78b5474cc919aff584bbf",
        sha256="80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
        bytes=46_807_446,
        crop=0.95,
    ),
    "timm/resnet50.a1_in1k": Pin(
        "resnet50",
        commit="767268603ca0cb0bfe326fa87277f19c419566ef",
        sha256="773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
        bytes=102_469_840,
        crop=0.95,
    ),
}
ARCHITECTURES = {repository: pin.model for repository, pin in PINS.items()}
REPOSITORIES = {pin.model: repository for repository, pin in PINS.items()}
