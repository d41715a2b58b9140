# Blood cells: python examples/train.py configs/bccd.yaml --data BCCD_FOLDER --out runs/bccd
tokenizer:
  layout: [{field: box, order: cxcywh}, {field: label}]
  bins: 128
  noise: true
augment:
  - Resize: {height: 144, width: 192, interpolation: 3}
  - HorizontalFlip
  - VerticalFlip
  - Affine: {scale: [0.85, 1.2], translate_percent: [-0.1, 0.1], fill: 190, p: 0.8}
  - RandomBrightnessContrast: {brightness_limit: 0.1, contrast_limit: 0.2}
min_visibility: 0.4
resize:
  - Resize: {height: 144, width: 192, interpolation: 3}
sequence:
  order: raster
  noise: {total: 26}
train:
  steps: 3500
  batch_size: 8
  max_tokens: 131
  min_objects: 26
  train_split: trainval
  test_split: test
