# The proving service on one node's cards. docs/service.md has the steps.
apiVersion: v1
kind: Service
metadata:
  name: vortica
spec:
  selector:
    app.kubernetes.io/name: vortica
  ports:
    - name: http
      port: 8464
      targetPort: http
---
# One service at a time can use a store, so the old pod ends before the new one starts.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: vortica
spec:
  serviceName: vortica
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: vortica
  template:
    metadata:
      labels:
        app.kubernetes.io/name: vortica
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # On SIGTERM the service finishes the requests under way. The others wait in the store.
      terminationGracePeriodSeconds: 300
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise every start would open the cache to the group, and the service would ignore it.
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: vortica
          image: vortica:0.1.0
          args:
            - serve
            - --device=all
            - --listen=0.0.0.0:8464
            - --metrics=0.0.0.0:9464
            - --data-dir=/var/lib/vortica/data
            - --token-file=/etc/vortica/token
          env:
            - name: VORTICA_CACHE_DIR
              value: /var/lib/vortica/cache
          ports:
            - name: http
              containerPort: 8464
            - name: metrics
              containerPort: 9464
          # The service answers once its cards are open.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            failureThreshold: 130
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          # Each further card needs 8 cores and 8 GiB more.
          resources:
            requests: { cpu: "10", memory: 16Gi }
            limits: { memory: 16Gi, nvidia.com/gpu: "1" }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: state, mountPath: /var/lib/vortica }
            - { name: token, mountPath: /etc/vortica, readOnly: true }
            - { name: temporary, mountPath: /tmp }
      volumes:
        - name: token
          secret: { secretName: vortica }
        - name: temporary
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 100Gi }
