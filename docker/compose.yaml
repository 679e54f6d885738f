# Two organisations' parties, to adapt. In a real deployment each runs only its own service.
# Each folder holds that party's job.yaml, data and certificates, and an empty out/.
# docs/deployment.md leads through it. Under SELinux, `z` labels those folders for containers.
# A party's `state`, with its ledger, would lie beside the job, which is read-only here.
x-party: &party
  image: ${VFL_IMAGE:-vfl}
  user: ${VFL_USER:?set it to the owner of the folders, as in VFL_USER=$(id -u):$(id -g)}
  read_only: true
  tmpfs: [/tmp, "/work:mode=1777"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  bank:
    <<: *party
    command: party /in/job.yaml --name bank --out /out --set parties.bank.state=/out/.state
    volumes: ["./bank:/in:ro,z", "./bank/out:/out:z"]
    # Where the hosts run elsewhere, publish the guest's port:
    # ports: ["7000:7000"]
  telco:
    <<: *party
    command: party /in/job.yaml --name telco --out /out --set parties.telco.state=/out/.state
    volumes: ["./telco:/in:ro,z", "./telco/out:/out:z"]
