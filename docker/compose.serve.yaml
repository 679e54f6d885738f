# Serves the model that compose.yaml has trained. Give Compose both files, that one first.
# docs/serving.md leads through it. Each party keeps its tables in its out/, and its ledger
# and counts in out/.state, as in training.
services:
  bank:
    command: >-
      serve /in/job.yaml --name bank --model /out --http 0.0.0.0:8443
      --set parties.bank.state=/out/.state
    environment:
      VFL_API_TOKEN: ${VFL_API_TOKEN:?set it to a secret, as in VFL_API_TOKEN=$$(openssl rand -hex 32)}
    ports: ["127.0.0.1:${VFL_PORT:-8443}:8443"]
    restart: unless-stopped
  telco:
    command: serve /in/job.yaml --name telco --model /out --set parties.telco.state=/out/.state
    restart: unless-stopped
