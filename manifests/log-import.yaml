# yaml-language-server: $schema=.schema.json
# A Cascading application of your own reads gzipped logs from S3 into HDFS. Then the logs move to an archive.
# No access key appears anywhere: the cluster reaches S3 through jobFlowRole.
apiVersion: emr-reconciler/v1
kind: JobFlow
metadata:
  name: log-import
vars:
  day: 2027-01-04
  incoming: s3://amzn-s3-demo-source-bucket/incoming/${{ vars.day }}
spec:
  releaseLabel: emr-7.13.0
  applications: [Hadoop]
  logUri: s3://amzn-s3-demo-logging-bucket/emr
  serviceRole: EMR_DefaultRole
  jobFlowRole: EMR_EC2_DefaultRole
  instances:
    masterInstanceType: m5.xlarge
    slaveInstanceType: i4i.xlarge
    instanceCount: 4
    keepJobFlowAliveWhenNoSteps: true # HDFS lasts only as long as the cluster
    terminationProtected: true
  steps:
    - name: import ${{ vars.day }} # a new day is a new name, and so a new step
      actionOnFailure: CANCEL_AND_WAIT # logs that were not imported must not be archived
      hadoopJarStep:
        jar: s3://amzn-s3-demo-bucket/jars/log-import-1.4.jar
        mainClass: com.example.logs.Import
        args:
          - ${{ vars.incoming }} # Hadoop decompresses .gz files as it reads them
          - hdfs:///logs/${{ vars.day }}
        properties: # Java system properties of the main class
          cascading.app.name: log-import
          cascading.update.skip: true
    - name: archive ${{ vars.day }}
      s3DistCp:
        src: ${{ vars.incoming }}
        dest: s3://amzn-s3-demo-destination-bucket/archive/${{ vars.day }}
        srcPattern: .*\.gz
        deleteOnSuccess: true
