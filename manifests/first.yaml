# yaml-language-server: $schema=.schema.json
# The smallest useful job flow: one machine that estimates pi with Spark, then shuts down.
# `aws emr create-default-roles` makes the two roles.
apiVersion: emr-reconciler/v1
kind: JobFlow
metadata:
  name: first
spec: # EMR's RunJobFlow request, in camelCase
  releaseLabel: emr-7.13.0
  applications: [Spark]
  serviceRole: EMR_DefaultRole
  jobFlowRole: EMR_EC2_DefaultRole
  instances:
    masterInstanceType: m5.xlarge
    instanceCount: 1
    keepJobFlowAliveWhenNoSteps: false # a transient job; true makes a cluster that stays up
  lifecycle:
    runId: 1 # the job runs once for each value
  steps:
    - name: pi
      spark:
        application: /usr/lib/spark/examples/jars/spark-examples.jar
        mainClass: org.apache.spark.examples.SparkPi
        args: [100]
