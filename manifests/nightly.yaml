# yaml-language-server: $schema=.schema.json
# A new cluster each night, which loads yesterday's orders, sums them and shuts down.
apiVersion: emr-reconciler/v1
kind: JobFlow
metadata:
  name: nightly
vars:
  environment: production
  workers: 4
  data: s3://${{ vars.bucket }}/warehouse
spec:
  extends: [platform] # templates/platform.yaml; maps merge, and lists replace
  tags: {job: nightly}
  instances:
    keepJobFlowAliveWhenNoSteps: false
  lifecycle:
    schedule: 30 3 * * *
    timeZone: Europe/Paris
    retries: 1 # of the whole job, on a new cluster
  steps:
    - name: create tables
      hive:
        script: ./jobs/create_tables.hql
        variables:
          DATA: ${{ vars.data }}
    - name: load
      hive:
        script: ./jobs/load_day.hql
        variables:
          DAY: ${{ slot.previous.date }} # the date of the slot before this one: yesterday
    - name: revenue
      spark:
        application: ./jobs/revenue.py
        args:
          - ${{ slot.previous.date }}
          - ${{ vars.data }}/orders
          - s3://${{ vars.bucket }}/revenue
