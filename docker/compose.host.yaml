# The telco stands by, and the bank tries parameters against it. Give Compose compose.yaml first.
# Copy examples/sweep.py to the bank's folder. docs/hosting.md describes a host that stands by.
services:
  bank:
    entrypoint: [python, -u]
    command: sweep.py
    working_dir: /in
    volumes: ["./bank/out:/in/out:z"]
  telco:
    command: host /in/job.yaml --name telco --out /out --set parties.telco.state=/out/.state
    restart: unless-stopped
