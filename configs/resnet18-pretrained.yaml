# python -m builder train resnet18-pretrained --data my_photos/
# Source: timm's ImageNet weights (Wightman, Touvron and Jégou, "ResNet strikes back", 2021). The recipe is our own.
description: ResNet-18 with ImageNet weights and a new head, for fine-tuning on your own images.
extends: resnet18

train: {start_from: timm/resnet18.a1_in1k}
