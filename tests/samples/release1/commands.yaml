# Recorded from release 0.1.0 (a31c1f9). Never edit it to pass a test.
# Each command's inputs, as describe_commands of tests/release/surface.py gives them.
vfl:
  --version: {takes: nothing, required: false, default: false}
vfl init:
  0: {takes: many, required: true, default: null}
  --id: {takes: many, required: false, default: null}
  --label: {takes: one, required: false, default: null}
  --protocol: {takes: one, required: false, default: secureboost}
  --out: {takes: one, required: false, default: job.yaml}
vfl check:
  0: {takes: one, required: true, default: null}
  --name: {takes: one, required: false, default: null}
  --set: {takes: many, required: false, default: null}
vfl certs:
  0: {takes: one, required: true, default: null}
  --set: {takes: many, required: false, default: null}
  --out: {takes: one, required: false, default: null}
vfl train:
  0: {takes: one, required: true, default: null}
  --set: {takes: many, required: false, default: null}
  --out: {takes: one, required: false, default: null}
  --resume: {takes: nothing, required: false, default: false}
vfl predict:
  0: {takes: one, required: true, default: null}
  --model: {takes: one, required: true, default: null}
  --name: {takes: one, required: false, default: null}
  --set: {takes: many, required: false, default: null}
  --out: {takes: one, required: false, default: null}
  --insecure: {takes: nothing, required: false, default: false}
vfl party:
  0: {takes: one, required: true, default: null}
  --name: {takes: one, required: true, default: null}
  --set: {takes: many, required: false, default: null}
  --out: {takes: one, required: false, default: null}
  --resume: {takes: nothing, required: false, default: false}
  --insecure: {takes: nothing, required: false, default: false}
  --allow-plain: {takes: nothing, required: false, default: false}
  --events: {takes: nothing, required: false, default: false}
vfl simulate:
  0: {takes: one, required: true, default: null}
  --set: {takes: many, required: false, default: null}
  --out: {takes: one, required: false, default: null}
vfl compare:
  0: {takes: many, required: true, default: null}
  --backends: {takes: one, required: false, default: 'paillier,elgamal'}
  --docker: {takes: nothing, required: false, default: false}
  --threads: {takes: one, required: false, default: 1}
  --limit: {takes: one, required: false, default: 600}
  --set: {takes: many, required: false, default: null}
  --out: {takes: one, required: false, default: null}
vfl bench:
  --json: {takes: nothing, required: false, default: false}
  --only: {takes: many, required: false, default: null}
  --seconds: {takes: one, required: false, default: 0.5}
vfl table: {}
vfl table build:
  0: {takes: one, required: false, default: 25}
vfl table list: {}
vfl table remove:
  0: {takes: one, required: false, default: null}
