# `prefect deploy --all` registers these. hp must be installed where the work pool's worker runs: nothing is pulled.
name: hp
build: []
push: []
pull: []

deployments:
  - name: reproduce-all
    entrypoint: flows.deployments:reproduce_all
    work_pool:
      name: hp

  - name: nightly-ablations
    entrypoint: flows.deployments:nightly_ablations
    work_pool:
      name: hp
    concurrency_limit: 1
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC
