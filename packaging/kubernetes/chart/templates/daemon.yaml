# The daemon runs as root on the host, so its pod is privileged. It has no access to the API server.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: cotenant-daemon
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: cotenant-daemon}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cotenant-daemon}
    spec:
      {{- include "cotenant.pod" . | nindent 6 }}
      automountServiceAccountToken: false
      hostPID: true
      containers:
        - name: daemon
          image: {{ include "cotenant.image" . }}
          command: [/opt/cotenant/share/cotenant/kubernetes/run-daemon]
          env:
            - {name: PROGRAMS, value: {{ quote .Values.programsFolder }}}
            - name: SETTINGS
              value: {{ printf "metrics = '0.0.0.0:%v'\n%s" .Values.metricsPort .Values.settings | quote }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.metricsPort }}}
          readinessProbe:
            tcpSocket: {port: metrics}
            periodSeconds: 2
          securityContext: {privileged: true, readOnlyRootFilesystem: true}
          volumeMounts:
            - {name: programs, mountPath: {{ quote .Values.programsFolder }}}
        # It asks the container runtime whether CDI is on, so that the driver's pod needs no socket of the host.
        - name: runtime-watch
          image: {{ include "cotenant.image" . }}
          command: [/opt/cotenant/bin/cotenant-dra, watch-runtime]
          env:
            - {name: PROGRAMS, value: {{ quote .Values.programsFolder }}}
          securityContext: {privileged: true, readOnlyRootFilesystem: true}
      volumes:
        - name: programs
          hostPath: {path: {{ quote .Values.programsFolder }}, type: DirectoryOrCreate}
