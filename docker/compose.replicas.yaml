# Two replicas of the bank's service behind nginx, and a telco that stands by and serves.
# Give Compose compose.yaml first, and put nginx.conf beside both. docs/serving.md leads
# through it. VFL_NGINX_IMAGE names another image of nginx.
x-lasting: &lasting
  # Without `stop_signal`, or with `unless-stopped`, Docker takes a SIGHUP for a wish to stop, and
  # no longer restarts the container.
  restart: always
  stop_signal: SIGTERM
  stop_grace_period: 30s

x-replica: &replica
  <<: *lasting
  extends: {file: compose.yaml, service: bank}
  # nginx ends TLS, hence --insecure. The token and the hosts' certificates are still needed.
  entrypoint: >-
    python -m vfl serve /in/job.yaml --name bank --model /out/current --http 0.0.0.0:8080 --insecure
    --set parties.bank.state=/out/.state --set parties.bank.serve_address=[bank1:7001,bank2:7001]
  environment:
    VFL_API_TOKEN: ${VFL_API_TOKEN:?set it to a secret, as in VFL_API_TOKEN=$$(openssl rand -hex 32)}
  networks:
    default:
      aliases: [replicas]

services:
  # It trains, and runs only when it is named.
  bank:
    profiles: [training]
    entrypoint: python -m vfl party /in/job.yaml --name bank --set parties.bank.state=/out/.state
    command: --out /out/v1
  # Where the hosts run elsewhere, publish each replica's port 7001 under a port of its own.
  bank1:
    <<: *replica
    command: --out /out/bank1
  bank2:
    <<: *replica
    command: --out /out/bank2
  nginx:
    <<: *lasting
    stop_signal: SIGQUIT
    image: ${VFL_NGINX_IMAGE:-nginx:1.28}
    entrypoint: nginx -e stderr -c /etc/nginx/vfl.conf
    user: ${VFL_USER}
    read_only: true
    # Large requests and replies wait here.
    tmpfs: ["/tmp:size=1g,mode=1777"]
    cap_drop: [ALL]
    # Where VFL_USER is root, nginx sets the groups of its workers.
    cap_add: [SETGID]
    security_opt: ["no-new-privileges:true"]
    volumes: ["./nginx.conf:/etc/nginx/vfl.conf:ro,z", "./bank/https:/https:ro,z"]
    ports: ["127.0.0.1:${VFL_PORT:-8443}:8443"]
  telco:
    <<: *lasting
    command: >-
      host /in/job.yaml --name telco --out /out --set parties.telco.state=/out/.state
      --set parties.bank.serve_address=[bank1:7001,bank2:7001]
