# Health checks for Cordwood's kinds, as a patch for Argo CD's own ConfigMap. See docs/gitops.md.
# The scripts use neither the string nor the math library, which Argo CD withholds from configured scripts.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.cordwood.io_Topic: &conditions |
    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end

    local function holds(name)
      return conditions[name] ~= nil and conditions[name].status == "True"
    end

    local function health(state, name)
      local condition = conditions[name] or {}
      local message = condition.message
      if message == nil or message == "" then
        message = condition.reason
      end
      return {status = state, message = message}
    end

    if holds("Paused") then
      return health("Suspended", "Paused")
    end
    if status.observedGeneration == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for the Cordwood operator to see this spec"}
    end
    -- Degraded fails a sync, so it is kept for what needs a person.
    if holds("Stalled") then
      return health("Degraded", "Stalled")
    end
    if holds("Reconciling") then
      return health("Progressing", "Reconciling")
    end
    if holds("Ready") then
      return health("Healthy", "Ready")
    end
    return health("Progressing", "Ready")

  resource.customizations.health.cordwood.io_TopicCluster: *conditions

  resource.customizations.health.cordwood.io_TopicUser: *conditions

  resource.customizations.health.cordwood.io_Partition: |
    local status = obj.status or {}
    -- A status that was restored from a backup is void.
    if status.objectUID ~= obj.metadata.uid then
      status = {}
    end
    if status.leader == nil or status.leader == "" then
      local offline = status.offline or {}
      if offline.reason == "NoSafeLeader" then
        return {status = "Degraded", message = offline.message}
      end
      return {status = "Progressing", message = offline.message or "Waiting for a leader"}
    end

    local caughtUp = {}
    for _, daemon in ipairs(status.inSync or {}) do
      caughtUp[daemon] = true
    end
    for _, daemon in ipairs(status.lagging or {}) do
      caughtUp[daemon] = nil
    end
    local behind = {}
    for _, daemon in ipairs(obj.spec.replicas) do
      if not caughtUp[daemon] then
        table.insert(behind, daemon)
      end
    end
    if #behind > 0 then
      return {status = "Progressing", message = "Not in sync: " .. table.concat(behind, ", ")}
    end
    return {status = "Healthy", message = "Led by " .. status.leader}

  resource.customizations.health.cordwood.io_Daemon: |
    local status = obj.status or {}
    if status.podUID == nil or status.stopped or status.podUID == obj.spec.gonePodUID then
      return {status = "Progressing", message = "Waiting for the pod to start"}
    end
    for _, volume in ipairs(status.volumes or {}) do
      if volume.state ~= "Online" then
        return {status = "Degraded", message = volume.path .. " is " .. volume.state .. ". " .. (volume.message or "")}
      end
    end
    local fault = (status.faults or {})[1]
    if fault ~= nil then
      return {status = "Degraded", message = fault.topicName .. "-" .. fault.partition .. ": " .. (fault.message or fault.reason)}
    end
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Applying a change"}
    end
    return {status = "Healthy", message = "Serving as broker " .. obj.spec.brokerID}
