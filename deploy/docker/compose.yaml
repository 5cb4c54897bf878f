# A coordinator whose jobs run in its own container, with Prometheus and Grafana. All ports are on
# the host's loopback. docs/monitoring.md says how to make the files that this needs.
name: vtrain
services:
  vtrain:
    build: {context: ../.., dockerfile: deploy/docker/Dockerfile, target: worker-cpu}
    entrypoint: [vt-server]
    # Inside a container, a published port is never loopback, so it needs TLS and tokens.
    command:
      - --state=/var/lib/vtrain/state
      - --listen=0.0.0.0:7070
      - --metrics-listen=0.0.0.0:9100
      - --tls-cert=/var/lib/vtrain/cert.pem
      - --tls-key=/var/lib/vtrain/key.pem
      - --tokens=/var/lib/vtrain/tokens
      - --root=${VT_ROOT:?the absolute path of the folder with your videos and runs}
    user: ${VT_USER:?the UID:GID that owns VT_HOME and VT_ROOT}
    working_dir: /var/lib/vtrain
    environment:
      HOME: /var/lib/vtrain
    volumes:
      - type: bind
        source: ${VT_HOME:?the absolute path of the folder with cert.pem, key.pem and tokens}
        target: /var/lib/vtrain
      # At the same path, since a spec names paths as the workers see them.
      - {type: bind, source: "${VT_ROOT}", target: "${VT_ROOT}"}
    ports: ["127.0.0.1:7070:7070"]
    init: true # Reaps the workers' detached parents.
    shm_size: 8g
    stop_grace_period: 11m # Running jobs save first.
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/vtrain/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
    volumes:
      - ../prometheus:/etc/vtrain:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?a password for the Grafana user admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/vtrain/cluster.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/etc/grafana/vtrain:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]
    restart: unless-stopped

volumes:
  prometheus:
  grafana:
