# SHOP is the absolute path of the folder that holds clicktide.yaml (with `output: output`) and the logs.
#   docker compose -f deploy/compose.yaml run --rm pipeline
#   docker compose -f deploy/compose.yaml up -d serving
name: clicktide

services:
  pipeline:
    profiles: [pipeline]
    image: clicktide
    build: {context: .., target: cpu}
    platform: linux/amd64
    user: ${SHOP_OWNER:-1000:1000}
    init: true
    command: [run, clicktide.yaml]
    volumes:
      - type: bind
        source: ${SHOP:?set SHOP to the folder that holds clicktide.yaml}
        target: /shop
        bind: {create_host_path: false}

  serving:
    image: tensorflow/serving:2.21.0
    platform: linux/amd64
    user: ${SHOP_OWNER:-1000:1000}
    init: true
    restart: unless-stopped
    command:
      - --model_config_file=/models/models.config
      - --model_config_file_poll_wait_seconds=60
    # TF Serving has no authentication.
    ports:
      - 127.0.0.1:8500:8500  # gRPC
      - 127.0.0.1:8501:8501  # REST
    volumes:
      - type: bind
        source: ${SHOP:?set SHOP to the folder that holds clicktide.yaml}/output/serving
        target: /models
        read_only: true
        # Before the first push, fail. Docker would otherwise create the folder, owned by root.
        bind: {create_host_path: false}
