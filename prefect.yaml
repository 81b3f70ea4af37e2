# `prefect deploy --all` registers these for a process work pool named fidelbpe.
# `fidelbpe serve` registers the same deployments and needs no pool.
name: fidelbpe

build:
  - prefect.deployments.steps.run_shell_script:
      id: here
      script: pwd
      stream_output: false

# Runs would otherwise start in a temporary folder, and lose relative paths such as artifacts/.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ here.stdout }}"

deployments:
  - name: manual
    entrypoint: fidelbpe.flows.train.train_tokenizer
    description: Train and publish a tokenizer now.
    work_pool: &pool
      name: fidelbpe
      job_variables:
        env:
          DO_NOT_TRACK: "1"
          PREFECT_FLOWS_HEARTBEAT_FREQUENCY: "30"

  - name: weekly
    entrypoint: fidelbpe.flows.train.train_tokenizer
    description: Retrain on a schedule, at first on Sundays at 03:00, Addis Ababa time.
    work_pool: *pool
    concurrency_limit: 1
    schedules:
      - cron: 0 3 * * 0
        timezone: Africa/Addis_Ababa

  - name: manual
    entrypoint: fidelbpe.flows.adapt.adapt_model
    description: Write a copy of an open model with tokens for your language.
    work_pool: *pool

  - name: manual
    entrypoint: fidelbpe.flows.trim.trim_model
    description: Write a smaller copy of an open model, with only the tokens that you need.
    work_pool: *pool

  - name: manual
    entrypoint: fidelbpe.flows.tokenize.tokenize_corpus
    description: Write a corpus as token shards for pretraining.
    work_pool: *pool
