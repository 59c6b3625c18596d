# One sync as a CronJob; see docs/deploying.md. Its positions and its lease are in ClickHouse, so it needs no volume.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: chferry-orders
spec:
  schedule: "*/15 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      # Status 2 is a wrong call, and 3 asks for a look at what did land. Another attempt helps neither.
      podFailurePolicy:
        rules:
          - action: FailJob
            onExitCodes: { operator: In, values: [2, 3] }
      template:
        spec:
          restartPolicy: Never
          enableServiceLinks: false
          automountServiceAccountToken: false
          securityContext: { runAsNonRoot: true, runAsUser: 1000 }
          containers:
            - name: chferry
              image: registry.example/chferry:0.1.0
              command: [chferry, sync, "postgres://reader@db.example/shop"]
              args: [--name, orders, --stream, orders, --mode, dedup, --into, shop]
              envFrom:
                - secretRef: { name: chferry }
              resources:
                requests: { cpu: "1", memory: 640Mi }
                limits: { memory: 768Mi }
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: { drop: [ALL] }
