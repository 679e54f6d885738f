# Gives the telco of compose.yaml a Dask cluster: a scheduler and two workers on a network of their
# own. The image needs the extra "dask". docs/deployment.md leads through it.
# VFL_MEMORY limits each of the telco's containers.
x-limits: &limits
  mem_limit: ${VFL_MEMORY:-4g}
  memswap_limit: ${VFL_MEMORY:-4g}

x-dask: &dask
  <<: *limits
  image: ${VFL_IMAGE:-vfl}
  user: ${VFL_USER:?set it to the owner of the folders, as in VFL_USER=$(id -u):$(id -g)}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  networks: [cluster]
  restart: on-failure
  # The party's files and its spool, at the same paths as in its own container.
  volumes: ["./telco:/in:ro,z", "./telco/spool:/spool:ro,z"]
  entrypoint: [python, -m, dask]
  environment:
    FASTAHE_THREADS: 1
    # A nanny would set this. Without it a worker keeps freed memory, and may pause for good.
    MALLOC_TRIM_THRESHOLD_: 65536
    DASK_TEMPORARY_DIRECTORY: /work
    DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
    DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES: "[]"
    DASK_DISTRIBUTED__WORKER__HTTP__ROUTES: "[]"

x-worker: &worker
  <<: *dask
  command: >-
    worker tls://scheduler:8786 --nthreads 1 --memory-limit 1.0 --no-nanny --no-dashboard
    --tls-ca-file /in/cluster.pem --tls-cert /in/cluster.pem --tls-key /in/cluster.key

services:
  telco:
    <<: *limits
    networks: [default, cluster]
    volumes: ["./telco/spool:/spool:z"]
    depends_on: [scheduler, worker1, worker2]
  scheduler:
    <<: *dask
    command: >-
      scheduler --protocol tls --port 8786 --no-dashboard
      --tls-ca-file /in/cluster.pem --tls-cert /in/cluster.pem --tls-key /in/cluster.key
  worker1: *worker
  worker2: *worker

networks:
  cluster:
    internal: true
