apiVersion: v1
kind: ServiceAccount
metadata:
  name: emr-reconciler
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::123456789012:role/emr-reconciler
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: emr-reconciler
spec:
  replicas: 2
  selector:
    matchLabels: {app: emr-reconciler}
  template:
    metadata:
      labels: {app: emr-reconciler}
    spec:
      serviceAccountName: emr-reconciler
      # A Service of this name would set EMR_RECONCILER_PORT and others like it.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 90
      securityContext: {runAsNonRoot: true, fsGroup: 10001}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: emr-reconciler}
      containers:
        - name: controller
          image: registry.example.com/emr-reconciler:VERSION
          args:
            - reconcile
            - https://git.example.com/data/emr.git
            - --path=prod
            - --state=s3://acme-emr/ledger
            - --staging=s3://acme-emr/staging
            - --listen=0.0.0.0:8080
          env:
            - {name: AWS_DEFAULT_REGION, value: us-east-1}
          envFrom:
            # EMR_RECONCILER_NOTIFY and EMR_RECONCILER_WEBHOOK_SECRET
            - secretRef: {name: emr-reconciler, optional: true}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 50m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: git-cache, mountPath: /state}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: git-cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: emr-reconciler
spec:
  selector: {app: emr-reconciler}
  ports:
    - {name: http, port: 80, targetPort: http}
