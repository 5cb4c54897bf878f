apiVersion: 1
providers:
  - name: vtrain
    type: file
    folder: vtrain
    options:
      path: /etc/grafana/vtrain
