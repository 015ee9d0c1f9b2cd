global:
  scrape_interval: 15s

scrape_configs:
  - job_name: cpu
    authorization: {credentials_file: /servers/cpu/token}
    static_configs: [{targets: ["cpu:8000"]}]
  - job_name: gpu
    authorization: {credentials_file: /servers/gpu/token}
    static_configs: [{targets: ["gpu:8000"]}]
