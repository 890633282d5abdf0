# Three Cluster nodes. docs/cluster.md shows how to build the image and create the Secret named qinglong.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: qinglong
  labels: &labels
    app.kubernetes.io/name: qinglong
spec:
  replicas: 3
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
      # The pause before SIGTERM, --grace for jobs to finish, then up to 10 s for them to die and 15 s to spare.
      terminationGracePeriodSeconds: 90
      automountServiceAccountToken: false
      # The Service below would otherwise set QINGLONG_* variables of its own.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: *labels
      containers:
        - name: qinglong
          image: qinglong:cluster
          args: [serve]
          env:
            - name: QINGLONG_DATABASE
              valueFrom:
                secretKeyRef:
                  name: qinglong
                  key: database
            - name: QINGLONG_DATA
              value: /data
            - name: QINGLONG_KEYS
              value: /etc/qinglong/keys/keys.json
            - name: QINGLONG_LISTEN
              value: 0.0.0.0:5800
            - name: QINGLONG_GRACE
              value: 60s
          ports:
            - name: http
              containerPort: 5800
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 1
            failureThreshold: 300
          # /livez does not ask the database, so an outage restarts no node and ends no job.
          livenessProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 12
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          lifecycle:
            # The Service stops sending requests before the node starts to refuse them.
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            # The whole volume and no subPath, so that a rotated ring arrives without a restart.
            - {name: keys, mountPath: /etc/qinglong/keys, readOnly: true}
      volumes:
        # Half is for the logs of running jobs: 16 of at most 64 MiB, with room for their tails to move. The rest is
        # for scripts, subscriptions, packages and jobs' homes.
        - name: data
          emptyDir: {sizeLimit: 4Gi}
        # For jobs. The node itself needs no temporary files.
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
        - name: keys
          secret:
            secretName: qinglong
            defaultMode: 0440
            items:
              - {key: keys.json, path: keys.json}
---
apiVersion: v1
kind: Service
metadata:
  name: qinglong
spec:
  selector:
    app.kubernetes.io/name: qinglong
  ports:
    - {name: http, port: 5800, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: qinglong
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: qinglong
