# One server on one GPU. It needs the secret `fartensor` and a pushed image: see docs/docker.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fartensor
  labels:
    app.kubernetes.io/name: fartensor
spec:
  # A session's tensors live in one process, so replicas cannot share a Service.
  replicas: 1
  # A rolling update would wait for a GPU that the old pod still holds.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: fartensor
  template:
    metadata:
      labels:
        app.kubernetes.io/name: fartensor
    spec:
      # Otherwise the Service below sets FARTENSOR_PORT=tcp://..., which the server refuses.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # Longer than the server's own 20 s for writes to the store, and 5 s for a running op.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      containers:
        - name: server
          image: registry.example.com/fartensor:cuda12
          imagePullPolicy: Always
          env:
            - name: FARTENSOR_TOKEN_FILE
              value: /run/secrets/fartensor/token
            - name: FARTENSOR_PUBLIC_HOST
              value: fartensor
          ports:
            - {name: grpc, containerPort: 7460}
            - {name: http, containerPort: 7461}
          resources:
            limits:
              cpu: "4"
              memory: 16Gi
              nvidia.com/gpu: "1"
          # A probe does not check the certificate. With FARTENSOR_PLAINTEXT, remove each scheme.
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          # A restart is the only cure for a dead CUDA context.
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: HTTPS}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: HTTPS}
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: token, mountPath: /run/secrets/fartensor, readOnly: true}
            - {name: store, mountPath: /var/lib/fartensor}
            - {name: kernel-cache, mountPath: /var/cache/fartensor}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: token
          secret:
            secretName: fartensor
        - name: store
          persistentVolumeClaim:
            claimName: fartensor
        - name: kernel-cache
          emptyDir: {}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: fartensor
  labels:
    app.kubernetes.io/name: fartensor
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 100Gi
---
apiVersion: v1
kind: Service
metadata:
  name: fartensor
  labels:
    app.kubernetes.io/name: fartensor
spec:
  selector:
    app.kubernetes.io/name: fartensor
  ports:
    - {name: grpc, port: 7460, targetPort: grpc}
    - {name: http, port: 7461, targetPort: http}
---
# Only pods with the label below may connect. Probes and `kubectl port-forward` are not affected.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: fartensor
  labels:
    app.kubernetes.io/name: fartensor
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: fartensor
  # The server calls nobody, so no egress is allowed. With --dask, allow DNS and the cluster.
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              fartensor-client: "true"
      ports:
        - {port: grpc, protocol: TCP}
        - {port: http, protocol: TCP}
