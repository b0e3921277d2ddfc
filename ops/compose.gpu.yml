# Lets the services that run experiments see this machine's GPUs, so that they take the turns that need one:
#   docker compose -f docker-compose.yml -f ops/compose.gpu.yml up
x-gpus: &gpus
  deploy:
    resources:
      reservations:
        devices: [{ driver: nvidia, count: all, capabilities: [gpu, utility] }]

services:
  runner: *gpus
  auditor: *gpus
  packager: *gpus
