# yaml-language-server: $schema=../.schema.json
# AWS no longer supports AMI versions, and may refuse to launch this. It shows how an old job flow reads.
# CloudBurst, once EMR's sample of a custom JAR, maps DNA reads to a reference genome.
apiVersion: emr-reconciler/v1
kind: JobFlow
metadata:
  name: cloudburst
spec:
  amiVersion: 2.4.11
  debugging: true
  logUri: s3n://amzn-s3-demo-logging-bucket/emr
  serviceRole: EMR_DefaultRole
  jobFlowRole: EMR_EC2_DefaultRole
  instances:
    masterInstanceType: m1.small
    slaveInstanceType: m1.small
    instanceCount: 2
    keepJobFlowAliveWhenNoSteps: false
  bootstrapActions:
    - configureHadoop: [-m mapred.map.tasks=101] # runs EMR's configure-hadoop script
  steps:
    - name: align
      actionOnFailure: TERMINATE_JOB_FLOW
      hadoopJarStep:
        jar: s3n://elasticmapreduce/samples/cloudburst/cloudburst.jar
        # The genome, the reads and the output; then the sample's settings for matching and for task counts.
        args: [
          s3n://elasticmapreduce/samples/cloudburst/input/s_suis.br,
          s3n://elasticmapreduce/samples/cloudburst/input/100k.br,
          s3n://amzn-s3-demo-bucket/cloudburst/output,
          36, 3, 0, 1, 240, 48, 24, 24, 128, 16,
        ]
