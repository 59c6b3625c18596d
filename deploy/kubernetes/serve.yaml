# chferry serve; see docs/deploying.md. It is one pod, since its records and the webhook queue are on its volume.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: chferry
spec:
  serviceName: chferry
  replicas: 1
  selector:
    matchLabels: { app: chferry }
  template:
    metadata:
      labels: { app: chferry }
    spec:
      # Else the service's own CHFERRY_PORT and its kin would be in the environment.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 90
      securityContext: { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch }
      containers:
        - name: chferry
          image: registry.example/chferry:0.1.0
          command: [chferry, serve, --listen, "0.0.0.0:8642", --data-dir, /data/chferry]
          envFrom:
            - secretRef: { name: chferry }
          ports:
            - { name: http, containerPort: 8642 }
          # Not /readyz: webhooks are taken while ClickHouse is down, too.
          readinessProbe:
            httpGet: { path: /healthz, port: http }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            failureThreshold: 6
          resources:
            requests: { cpu: 500m, memory: 768Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: chferry
spec:
  selector: { app: chferry }
  ports:
    - { name: http, port: 8642, targetPort: http }
