# Needs Kubernetes 1.31, and a claim named `shop` whose volume holds clicktide.yaml and the logs.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: clicktide
spec:
  # After midnight in the config's `timezone`, plus `split.settle`.
  schedule: "30 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 21600
  jobTemplate:
    spec:
      activeDeadlineSeconds: 43200
      backoffLimit: 2
      podFailurePolicy:
        rules:
          # Bad input (2) and a gate's refusal (3) would only repeat. 1 and 4 are tried again.
          - action: FailJob
            onExitCodes: {containerName: clicktide, operator: In, values: [2, 3]}
          # An eviction does not count as a try.
          - action: Ignore
            onPodConditions:
              - {type: DisruptionTarget, status: "True"}
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          nodeSelector: {kubernetes.io/arch: amd64}
          securityContext:
            runAsNonRoot: true
            fsGroup: 1000
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: clicktide
              image: registry.example.com/clicktide:0.1.0  # your build of the Dockerfile
              args: [run, /shop/clicktide.yaml]
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {memory: 8Gi}
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: shop, mountPath: /shop}
          volumes:
            - name: shop
              persistentVolumeClaim: {claimName: shop}
