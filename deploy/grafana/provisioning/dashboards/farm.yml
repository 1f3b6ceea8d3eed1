apiVersion: 1
providers:
  - name: farm
    type: file
    options:
      path: /var/lib/grafana/dashboards
