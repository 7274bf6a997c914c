# python -m builder train resnet50-pretrained --data my_photos/
# Source: timm's ImageNet weights (Wightman, Touvron and Jégou, "ResNet strikes back", 2021). The recipe is our own.
description: ResNet-50 with ImageNet weights and a new head, for fine-tuning on your own images.
extends: resnet50

# The scale lets the new head learn 30 times as fast as the body, which should change only gently.
train: {start_from: timm/resnet50.a1_in1k}
