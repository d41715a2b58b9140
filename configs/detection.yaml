# Boxes, after Pix2Seq: scale jitter, a padded square, random order, and noise objects up to 100.
tokenizer:
  layout: [{field: box, order: yxyx}, {field: label}]
  bins: 1000
  noise: true
augment:
  - HorizontalFlip
  - LongestMaxSize: {max_size: 640}
  - RandomScale: {scale_limit: [-0.7, 1.0], p: 1}
  - RandomCrop: {height: 640, width: 640, pad_if_needed: true, pad_position: top_left}
  - ColorJitter: {p: 0.8}
resize:
  - LongestMaxSize: {max_size: 640}
  - PadIfNeeded: {min_height: 640, min_width: 640, position: top_left}
sequence:
  order: random
  noise: {total: 100}
train:
  max_tokens: 501
  min_objects: 100
