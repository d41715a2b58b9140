# Every person's box and joints in one sequence. The joints and their sides are the dataset's.
tokenizer:
  layout: [{field: box}, {field: label}, {field: keypoints}]
  bins: 512
augment:
  - HorizontalFlip
  - Affine: {scale: [0.75, 1.25], rotate: [-30, 30], keep_ratio: true, p: 0.8}
  - RandomBrightnessContrast
resize:
  - LongestMaxSize: {max_size: 512}
  - PadIfNeeded: {min_height: 512, min_width: 512}
min_visibility: 0.3
sequence:
  order: area
  max_tokens: 512
  weights: {missing: 0.1}
train:
  max_tokens: 512
