# hp run examples/ranks.yaml
summary: Does the rank of the projector matter on digits?
model: digits  # or a checkpoint's path, relative to this file, or its URL
data: digits
repeats: 3
metrics: [fd_digits, ppl, pipl, attribute_correlation]
evaluation:
  features: {samples: 10000}
  paths: {samples: 1000}
  attributes: {samples: 400}
arms:
  - name: pretrained
  - name: rank 4
    training: &training {steps: 400, batch: 32}
    projector: {rank: 4}
  - name: rank 16
    training: *training
    projector: {rank: 16}
