# The node beside an Orthanc, for a trial on one machine. Every port is on the host's loopback.
#   export SONOEYE_PASSWORD=...  # for Orthanc
#   docker compose -f deploy/compose.yaml run --build --rm node users add NAME --role clinician
#   docker compose -f deploy/compose.yaml up

services:
  node:
    build: { context: .., dockerfile: deploy/Dockerfile, target: cpu }
    environment:
      SONOEYE_LISTENER__HOST: 0.0.0.0
      SONOEYE_SENDERS: '[{"ae_title": "BSCAN1", "host": "172.29.4.0/24"}]'
      SONOEYE_DESTINATIONS: '[{"name": "pacs", "ae_title": "ORTHANC", "host": "pacs", "port": 4242}]'
      SONOEYE_CONSOLE__HOST: 0.0.0.0
    ports: ["127.0.0.1:11112:11112", "127.0.0.1:8080:8080"]
    volumes: ["node:/var/lib/sonoeye"]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 60s
    restart: unless-stopped

  pacs:
    image: orthancteam/orthanc:24.12.0
    environment:
      ORTHANC__REGISTERED_USERS: '{"orthanc": "${SONOEYE_PASSWORD:?choose a password for Orthanc}"}'
    ports: ["127.0.0.1:4242:4242", "127.0.0.1:8042:8042"]
    volumes: ["pacs:/var/lib/orthanc/db"]
    restart: unless-stopped

networks:
  default:
    ipam: { config: [{ subnet: 172.29.4.0/24 }] }

volumes:
  node:
  pacs:
