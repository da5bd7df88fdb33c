apiVersion: v1
kind: Namespace
metadata:
  name: cordwood-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cordwood-operator
  labels:
    app.kubernetes.io/name: cordwood-operator
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: cordwood-operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: cordwood-operator
    spec:
      serviceAccountName: cordwood-operator
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: operator
        # The daemons run this image too.
        image: ghcr.io/cordwood-io/cordwood:latest
        imagePullPolicy: IfNotPresent
        command: [/cordwood-operator]
        args:
        - --leader-elect
        - --defaults=/etc/cordwood/defaults.yaml
        env:
        - name: POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        ports:
        - name: metrics
          containerPort: 8080
        - name: health
          containerPort: 8081
        livenessProbe:
          httpGet:
            path: /healthz
            port: health
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet:
            path: /readyz
            port: health
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 20m
            memory: 64Mi
          limits:
            memory: 512Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        volumeMounts:
        - name: defaults
          mountPath: /etc/cordwood
          readOnly: true
      volumes:
      - name: defaults
        configMap:
          name: cordwood-defaults
