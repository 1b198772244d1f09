// Written by `goppi install opencode`; do not edit. It forwards OpenCode's hooks to goppi and carries out the answers.
import { spawn, spawnSync } from "node:child_process"

const INSTALLED = ""
const EVENTS = ["session.created", "session.compacted", "session.error"]

export const Goppi = async ({ client, directory }, { command = INSTALLED } = {}) => {
  // In a run that goppi has started, it brings its own copy of this plug-in.
  if (command === INSTALLED && process.env.OPENCODE_CONFIG_CONTENT?.includes("GOPPI_HOOK=run")) return {}
  const sessions = new Map() // By id: its `info`, its latest `message` and that one's `parts`, and words `untold`.
  const told = new Map() // Words for the agent, by the id of the message that they follow.
  const session = (id) => sessions.get(id) ?? sessions.set(id, { parts: new Map(), untold: [] }).get(id)
  const shell = ["/bin/sh", ["-c", command]]
  const options = { timeout: 600_000, killSignal: "SIGKILL", cwd: directory, env: process.env }
  let servers

  const request = (id, hook, input, output) => {
    const { info, message } = session(id)
    return JSON.stringify({ hook, input, output, directory, servers, session: info, message })
  }
  const heed = (id, hook, { status, stdout, stderr }) => {
    let reply
    try {
      if (status !== 0) throw Error(String(stderr ?? "").trim() || "It crashed, or gave no answer in time.")
      reply = JSON.parse(String(stdout) || "{}")
    } catch ({ message }) {
      const [key, outcome] = hook === "tool.execute.before" ? ["refusal", "refused"] : ["for_person", "unverified"]
      reply = { [key]: `goppi could not check ${hook}, so it is ${outcome}. ${message}` }
    }
    if (reply.for_agent) session(id).untold.push(reply.for_agent)
    if (reply.for_person && process.argv.includes("run")) console.error(reply.for_person)
    else if (reply.for_person)
      client.tui.showToast({ body: { message: reply.for_person, variant: "warning", duration: 20_000 } }).catch(() => {})
    return reply
  }
  const ask = async (hook, input, output) => {
    const given = request(input.sessionID, hook, input, output)
    const done = await new Promise((resolve) => {
      const child = spawn(...shell, options)
      const [out, err] = [child.stdout, child.stderr].map((stream) => new Response(stream).text())
      child.on("error", (error) => resolve({ stderr: error }))
      child.on("exit", async (status) => resolve(status === null ? {} : { status, stdout: await out, stderr: await err }))
      child.stdin.on("error", () => {}).end(given)
    })
    const reply = heed(input.sessionID, hook, done)
    if (reply.refusal) throw Error(reply.refusal)
    if (!reply.args) return
    for (const key in output.args) delete output.args[key] // OpenCode ignores a new object.
    Object.assign(output.args, reply.args)
  }
  // OpenCode waits for no `event` handler, so only a blocking call comes before its next step.
  const askNow = (id, hook, input, output) =>
    heed(id, hook, spawnSync(...shell, { ...options, input: request(id, hook, input, output) }))
  const forward = (hook) => ({ [hook]: (input, output) => ask(hook, input, output) })

  return {
    ...forward("chat.message"),
    ...forward("command.execute.before"),
    ...forward("tool.execute.before"),
    ...forward("tool.execute.after"),
    ...forward("experimental.session.compacting"),
    // The rest of its input holds the provider's key.
    "chat.params": ({ sessionID, agent, model }) => ask("chat.params", { sessionID, agent, model: { id: model.id } }),
    config: async (config) => {
      servers = Object.keys(config.mcp ?? {})
      if (process.env.GOPPI_DOCTOR) console.error(`loaded: ${command}`)
    },
    event: async ({ event }) => {
      const { sessionID: id, info, part } = event.properties ?? {}
      if (!id) return
      const now = session(id)
      if (event.type === "session.created" || event.type === "session.updated") now.info = info
      if (EVENTS.includes(event.type)) askNow(id, event.type, { event })
      if (part && part.messageID === now.message?.id) {
        if (part.type === "step-start") now.parts.clear()
        now.parts.set(part.id, part)
        if (part.type === "step-finish" || part.state?.status === "error") askNow(id, event.type, { event })
      }
      if (event.type !== "message.updated" || info.role !== "assistant") return
      now.message = info.time.completed ? undefined : info
      const parts = [...now.parts.values()]
      const hasCalls = parts.some((each) => each.type === "tool" && !each.metadata?.providerExecuted)
      if (!now.message || !info.finish || hasCalls) return
      // The hook of this name comes before it is known whether a call follows the text, so it is sent from here.
      // `info` is OpenCode's own object, and the turn goes on after a reply that ended for no known reason.
      const text = parts.flatMap((each) => (each.type === "text" ? [each.text] : [])).join("\n")
      if (askNow(id, "experimental.text.complete", { sessionID: id }, { text }).goes_on) info.finish = "unknown"
    },
    "experimental.chat.messages.transform": async (_, { messages }) => {
      const last = messages.at(-1)?.info
      const untold = last ? session(last.sessionID).untold.splice(0) : []
      if (untold.length) told.set(last.id, [...(told.get(last.id) ?? []), ...untold])
      const words = ({ id, sessionID, time }) => ({
        info: { id: `${id}-goppi`, sessionID, time, role: "user" },
        parts: [{ type: "text", synthetic: true, text: told.get(id).join("\n\n") }],
      })
      messages.splice(0, Infinity, ...messages.flatMap((each) => (told.has(each.info.id) ? [each, words(each.info)] : [each])))
    },
    dispose: async () => sessions.forEach((now, sessionID) => now.info && askNow(sessionID, "dispose", { sessionID })),
  }
}
