# What the ledger and the requests beside this file were made from. None of the three may ever change.
apiVersion: emr-reconciler/v1
kind: Template
metadata: {name: base}
spec:
  releaseLabel: emr-7.13.0
  applications: [Hadoop, Spark, Hive, Pig]
  logUri: s3://logs/emr
  serviceRole: EMR_DefaultRole
  jobFlowRole: EMR_EC2_DefaultRole
---
apiVersion: emr-reconciler/v1
kind: JobFlow
metadata: {name: warehouse}
spec:
  extends: base
  tags: {team: data}
  autoTerminationPolicy: {idleTimeout: 604800}
  configurations:
    - classification: hive-site
      properties: {javax.jdo.option.ConnectionPassword: example-password}
  bootstrapActions:
    - commands: [echo ready]
    - configureHadoop: -m mapred.map.tasks=101
  instances:
    keepJobFlowAliveWhenNoSteps: true
    terminationProtected: true
    instanceGroups:
      - {instanceRole: MASTER, instanceType: m5.xlarge, instanceCount: 1}
      - instanceRole: CORE
        instanceType: m5.xlarge
        instanceCount: 2
        ebsConfiguration: {ebsBlockDeviceConfigs: [{volumeSpecification: {volumeType: gp3, sizeInGB: 64}}]}
      - {name: spot, instanceRole: TASK, instanceType: r5.xlarge, instanceCount: 1, market: SPOT, bidPrice: 0.30}
  steps:
    - {name: setup, run: perCluster, script: {path: s3://code/setup.sh}}
    - {name: load, runId: 2, hive: {script: s3://code/load.hql, variables: {DAY: 2027-01-04}}}
    - {name: report, pig: {script: s3://code/report.pig}}
    - {name: grow, resize: {group: core, instanceCount: 4}}
    - {name: count, streaming: {input: s3://in, output: s3://out, mapper: s3://code/map.py, reducer: aggregate}}
    - {name: flaky, command: [sh, -c, exit 2]}
---
apiVersion: emr-reconciler/v1
kind: JobFlow
metadata: {name: backfill}
spec:
  extends: base
  lifecycle: {runId: 7}
  instances:
    keepJobFlowAliveWhenNoSteps: false
    instanceFleets:
      - {instanceFleetType: MASTER, targetOnDemandCapacity: 1, instanceTypeConfigs: [{instanceType: m5.xlarge}]}
  steps:
    - {name: work, spark: {application: s3://code/job.py, args: [--all]}}
    - {name: copy, s3DistCp: {src: hdfs:///out, dest: s3://out}}
    - {name: tidy, hadoopJarStep: {jar: s3://code/tidy.jar, properties: {level: all}}}
---
apiVersion: emr-reconciler/v1
kind: JobFlow
metadata: {name: hourly}
spec:
  extends: base
  lifecycle: {schedule: 30 * * * *, timeZone: Europe/Paris}
  instances: {keepJobFlowAliveWhenNoSteps: false, masterInstanceType: m5.xlarge, instanceCount: 1}
  steps:
    - {name: work, command: [echo, "${{ slot.date }}"]}
