# yaml-language-server: $schema=.schema.json
# A Hive warehouse that stays up. To run more work on it, append a step.
# To end it, set terminationProtected to false and lifecycle.state to absent.
apiVersion: emr-reconciler/v1
kind: JobFlow
metadata:
  name: warehouse
spec:
  releaseLabel: emr-7.13.0
  applications: [Hadoop, Hive, Tez]
  logUri: s3://amzn-s3-demo-logging-bucket/emr
  serviceRole: EMR_DefaultRole
  jobFlowRole: EMR_EC2_DefaultRole
  tags: {team: data, tier: production} # changed live, and put back if someone else changes them
  instances:
    keepJobFlowAliveWhenNoSteps: true
    terminationProtected: true
    instanceGroups:
      - {instanceRole: MASTER, instanceType: m6g.xlarge, instanceCount: 1}
      - {instanceRole: CORE, instanceType: r6g.2xlarge, instanceCount: 3} # an edit resizes the group
      - {name: burst, instanceRole: TASK, instanceType: r6g.2xlarge, instanceCount: 0, market: SPOT}
  configurations:
    # Tables are kept in the Glue Data Catalog, so they outlive the cluster.
    - classification: hive-site
      properties:
        hive.metastore.client.factory.class: com.amazonaws.glue.catalog.metastore.AWSGlueDataCatalogHiveClientFactory
  steps:
    - name: create tables
      hive:
        script: ./jobs/create_tables.hql # uploaded under --staging
        variables: {DATA: s3://amzn-s3-demo-bucket/warehouse}
    # Each resize waits for the steps above it, and holds back those below.
    - name: grow
      resize: {group: burst, instanceCount: 6, onArrested: continue}
    - name: load 2027-01-04
      retries: 2
      timeout: 2h
      hive:
        script: ./jobs/load_day.hql
        variables: {DAY: 2027-01-04}
    - name: shrink
      resize: {group: burst, instanceCount: 0}
