// A thin client of the mesh for Node. docs/mesh.md describes it.
'use strict';

const crypto = require('node:crypto');
const { on, EventEmitter } = require('node:events');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { isDeepStrictEqual } = require('node:util');
const { createClient } = require('@redis/client');
const { Wire } = require('./wire');

const SCRIPT = fs.readFileSync(path.join(__dirname, '../../neural_bridge/mesh/redis.lua'), 'utf8');
const CAPABILITIES = 'channel:capabilities:new';
const HANDOFFS = 'channel:agent:handoff';
const MAX_SKEW_MS = 300_000;

// As it comes back from the wire.
const same = (names, first, second) =>
  names.every((name) => isDeepStrictEqual(first[name], JSON.parse(JSON.stringify(second))[name]));

function findKey(given) {
  const home = (process.env.NB_HOME || '~/.neural-bridge').replace(/^~(?=\/|$)/, os.homedir());
  const file = path.join(home, 'mesh.key');
  const pasted = given || process.env.NB_MESH_KEY?.trim() || (fs.existsSync(file) && fs.readFileSync(file, 'utf8'));
  const key = pasted && pasted.trim().replace(/^["'`]+|["'`]+$/g, '').replace(/^nbk1-.*/i, (ours) => ours.toLowerCase());
  if (key && !/^(nbk1-[0-9a-f]{64}|(?!nbk1-)[!-~]{32,500})$/.test(key)) {
    throw new Error('That is not a mesh key. Copy it again from `neural-bridge mesh key`.');
  }
  return key;
}

function checkId(id) {
  if (typeof id !== 'string' || !/^\P{C}{1,200}$/u.test(id)) throw new Error('`id` must be 1 to 200 characters.');
}

// A hub would skip it as malformed, and its sender would never know.
function checkTexts(texts) {
  for (const [name, text] of Object.entries(texts)) {
    if (typeof text !== 'string') throw new Error(`\`${name}\` must be text.`);
  }
}

class NeuralBridge {
  #options;
  #wire;
  #client;
  #calls = 0;
  #closing = new AbortController();
  skipped = {};

  constructor({ url = process.env.REDIS_URL, password = process.env.REDIS_PASSWORD, key, instance } = {}) {
    if (!url) throw new Error('Set REDIS_URL. Only the Python library works without Redis.');
    this.#options = { url, password: password || undefined, RESP: 2 };
    this.#wire = new Wire(findKey(key));
    this.instance = instance || os.hostname().split('.')[0].toLowerCase();
  }

  // A Redis that was never reached is an error. A listener waits for one that goes away.
  async #connect(persistent) {
    let reached = false;
    const reconnectStrategy = (tries, cause) => (persistent && reached ? Math.min(tries * 50, 1000) : cause);
    const client = createClient({ ...this.#options, socket: { reconnectStrategy } });
    // The same error rejects whichever call meets it.
    client.on('error', () => {});
    await client.connect();
    reached = true;
    return client;
  }

  async #call(...command) {
    const connecting = (this.#client ??= this.#connect(false));
    let client;
    this.#calls += 1;
    try {
      client = await connecting;
      if (!client.isOpen) {
        if (this.#client === connecting) this.#client = undefined;
        client = await (this.#client ??= this.#connect(false));
      }
      client.ref();
      return await client.sendCommand(command.map(String));
    } catch (error) {
      if (!client?.isOpen) this.#client = undefined;
      throw error;
    } finally {
      // So that a script ends by itself once its calls have.
      this.#calls -= 1;
      if (!this.#calls && client?.isOpen) client.unref();
    }
  }

  #script(operation, ...values) {
    return this.#call('EVAL', SCRIPT, 0, operation, `nb:${this.#wire.mesh}:`, ...values);
  }

  async registerCapability(given) {
    checkId(given.id);
    const capability = {
      intent: '', sourceInstance: this.instance, implementation: {}, parameters: [],
      resonance: { pattern: '', frequency: 0 }, ...given,
    };
    const { intent, sourceInstance, implementation, parameters } = capability;
    if (implementation?.constructor !== Object || !Array.isArray(parameters)) {
      throw new Error('A capability takes an `implementation` such as { bash }, and `parameters` as a list of names.');
    }
    checkTexts({ intent, sourceInstance });
    for (const parameter of parameters) checkTexts({ parameter });
    for (;;) {
      const stored = (await this.#call('HGET', `cap:${given.id}`, 'message')) ?? '';
      const latest = await this.#call('LINDEX', `nb:${this.#wire.mesh}:versions:${given.id}`, -1);
      const last = this.#wire.open(CAPABILITIES, latest ?? '{}').fields ?? {};
      const changed = !same(['intent', 'sourceInstance', 'implementation', 'parameters'], last, capability);
      Object.assign(capability, { version: (last.version ?? 0) + changed, lastUpdate: new Date().toISOString() });
      const fields = Object.entries(capability)
        .filter(([name, value]) => value !== undefined && name !== 'message' && name !== 'signature')
        .flatMap(([name, value]) => [name, typeof value === 'string' ? value : JSON.stringify(value)]);
      const message = this.#wire.seal(CAPABILITIES, capability);
      if (await this.#script('register', given.id, stored, message, ...fields)) return capability;
    }
  }

  registerScriptCapability(id, script, { intent = '', parameters = [], pattern = '' } = {}) {
    checkTexts({ script, pattern });
    const resonance = { pattern, frequency: 0 };
    return this.registerCapability({ id, intent, implementation: { bash: script }, parameters, resonance });
  }

  async handoffTask(given) {
    const handoff = {
      id: crypto.randomBytes(12).toString('hex'), sourceAgent: '', targetAgent: '',
      timestamp: new Date().toISOString(), sourceInstance: this.instance, ...given,
      task: { description: '', priority: 0.5, ...given.task }, state: { status: 'pending', progress: 0 },
    };
    checkId(handoff.id);
    const { sourceAgent, targetAgent, timestamp, task: { description, priority } } = handoff;
    checkTexts({ sourceAgent, targetAgent, timestamp, description });
    if (!(typeof priority === 'number' && priority >= 0 && priority <= 1)) {
      throw new Error('`priority` must be a number from 0 to 1.');
    }
    const inbox = targetAgent.trim().replace(/^@/, '').toLowerCase().replace(/[_ ]/g, '-');
    const [before] = await this.#script('send', handoff.id, inbox, this.#wire.seal(HANDOFFS, handoff));
    if (before && !same(['sourceAgent', 'targetAgent', 'task'], this.#wire.open(HANDOFFS, before).fields ?? {}, handoff)) {
      throw new Error(`Another handoff has the id ${handoff.id}. Use a new id, or give none.`);
    }
    return handoff;
  }

  // An async iterator of each object announced on the channel. Its `ready` settles once it is subscribed.
  listen(channel) {
    const arrivals = new EventEmitter();
    const { signal } = this.#closing;
    const messages = on(arrivals, 'message', { signal });
    const ready = this.#connect(true).then(async (client) => {
      await client.subscribe(channel, (message) => arrivals.emit('message', message));
      // Here too, for a listener that is never read.
      const end = () => client.isOpen && client.destroy();
      if (signal.aborted) end();
      else signal.addEventListener('abort', end);
      return client;
    });
    return Object.assign(this.#checked(channel, messages, ready), { ready });
  }

  async *#checked(channel, messages, ready) {
    const client = await ready;
    const seen = new Map();
    try {
      for await (const [message] of messages) {
        let { fields, stamp, at, skip } = this.#wire.open(channel, message);
        if (this.#wire.keyed && !stamp) skip ??= 'unsigned';
        if (stamp && (seen.has(stamp) || Math.abs(Date.now() - at) > MAX_SKEW_MS)) skip = 'replayed';
        if (skip) {
          this.skipped[skip] = (this.skipped[skip] ?? 0) + 1;
          continue;
        }
        for (const [old, when] of seen) {
          if (Date.now() - when <= MAX_SKEW_MS) break;
          seen.delete(old);
        }
        if (stamp) seen.set(stamp, at);
        yield fields;
      }
    } catch (error) {
      if (error.name !== 'AbortError') throw error;
    } finally {
      if (client.isOpen) client.destroy();
    }
  }

  // Ends every listener too.
  async close() {
    this.#closing.abort();
    const client = await this.#client?.catch(() => undefined);
    if (client?.isOpen) await client.close();
  }
}

module.exports = { NeuralBridge };
