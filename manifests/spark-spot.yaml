# yaml-language-server: $schema=.schema.json
# Spark on instance fleets. HDFS stays on On-Demand machines, and the rest of the work goes to Spot.
apiVersion: emr-reconciler/v1
kind: JobFlow
metadata:
  name: spark-spot
spec:
  releaseLabel: emr-7.13.0
  applications: [Spark]
  logUri: s3://amzn-s3-demo-logging-bucket/emr
  serviceRole: EMR_DefaultRole
  jobFlowRole: EMR_EC2_DefaultRole
  instances:
    keepJobFlowAliveWhenNoSteps: true
    ec2SubnetIds: [subnet-0123456789abcdef0, subnet-0123456789abcdef1] # EMR picks one at launch
    instanceFleets:
      - instanceFleetType: MASTER
        targetOnDemandCapacity: 1
        instanceTypeConfigs: [{instanceType: m6g.xlarge}, {instanceType: m7g.xlarge}]
      - instanceFleetType: CORE
        targetOnDemandCapacity: 8 # in units; each type below weighs its vCPUs
        instanceTypeConfigs:
          - {instanceType: r6g.xlarge, weightedCapacity: 4}
          - {instanceType: r7g.xlarge, weightedCapacity: 4}
      - instanceFleetType: TASK
        targetSpotCapacity: 16
        instanceTypeConfigs: # the more types, the fewer interruptions
          - {instanceType: r6g.xlarge, weightedCapacity: 4}
          - {instanceType: r7g.xlarge, weightedCapacity: 4}
          - {instanceType: r6g.2xlarge, weightedCapacity: 8}
          - {instanceType: r7g.2xlarge, weightedCapacity: 8}
        launchSpecifications:
          spotSpecification:
            allocationStrategy: price-capacity-optimized
            timeoutDurationMinutes: 15
            timeoutAction: SWITCH_TO_ON_DEMAND
  # With this policy the targets above are only the starting size. Its limits can be edited live.
  managedScalingPolicy:
    computeLimits:
      unitType: InstanceFleetUnits
      minimumCapacityUnits: 8
      maximumCapacityUnits: 128
      maximumOnDemandCapacityUnits: 8
      maximumCoreCapacityUnits: 8
  # After an idle hour the cluster ends. It is launched again when a step is due.
  autoTerminationPolicy: {idleTimeout: 3600}
  steps:
    - name: revenue 2027-01-04
      spark:
        application: ./jobs/revenue.py
        deployMode: cluster
        conf: {spark.executor.memory: 8g}
        args: [2027-01-04, s3://amzn-s3-demo-bucket/warehouse/orders, s3://amzn-s3-demo-bucket/revenue]
