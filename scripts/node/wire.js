// A message's bytes, as neural_bridge/mesh/wire.py writes them. vectors.json keeps the two the same.
'use strict';

const crypto = require('node:crypto');

const MAX_BYTES = 1 << 20;
const SECRET = [['task', 'description'], ['task', 'context'], ['state', 'result']];
const SIGNATURE = /,"signature":"(v1\.(\d{13})\.[0-9a-f]{24})\.([0-9a-f]{64})"\}$/;

class Wire {
  constructor(key) {
    this.keyed = Boolean(key);
    this.mesh = 'unsigned';
    if (!key) return;
    const derived = Buffer.from(crypto.hkdfSync('sha256', key, '', 'neural-bridge mesh 1', 72));
    this.#macKey = derived.subarray(0, 32);
    this.#cipherKey = derived.subarray(32, 64);
    this.mesh = derived.subarray(64).toString('hex');
  }

  #macKey;
  #cipherKey;

  #mac(channel, stamp, body) {
    return crypto.createHmac('sha256', this.#macKey).update(`${channel}\n${stamp}\n${body}`).digest();
  }

  seal(channel, object, stamp = `v1.${Date.now()}.${crypto.randomBytes(12).toString('hex')}`,
       nonce = crypto.randomBytes(12)) {
    const { signature, sealed, ...fields } = object;
    const secret = {};
    for (const [part, name] of this.keyed ? SECRET : []) {
      if (fields[part]?.[name] === undefined) continue;
      secret[name] = fields[part][name];
      fields[part] = { ...fields[part], [name]: '[encrypted]' };
    }
    if (Object.keys(secret).length) {
      const cipher = crypto.createCipheriv('aes-256-gcm', this.#cipherKey, nonce);
      const parts = [nonce, cipher.update(json(secret)), cipher.final(), cipher.getAuthTag()];
      fields.sealed = Buffer.concat(parts).toString('base64');
    }
    let message = json(fields);
    if (this.keyed) {
      const mac = this.#mac(channel, stamp, message).toString('hex');
      message = `${message.slice(0, -1)},"signature":"${stamp}.${mac}"}`;
    }
    if (Buffer.byteLength(message) > MAX_BYTES) throw new Error('That message would be over 1 MiB. Send less.');
    return message;
  }

  // Returns { fields, stamp, at }, without the last two if it is unsigned, or { skip: reason }.
  open(channel, message) {
    if (Buffer.byteLength(message) > MAX_BYTES) return { skip: 'oversized' };
    try {
      const fields = JSON.parse(message);
      if (!fields || typeof fields !== 'object' || Array.isArray(fields)) return { skip: 'malformed' };
      const signed = this.keyed && SIGNATURE.exec(message.slice(-200));
      if (!signed) return { fields };
      const mac = this.#mac(channel, signed[1], `${message.slice(0, -signed[0].length)}}`);
      if (!crypto.timingSafeEqual(mac, Buffer.from(signed[3], 'hex'))) return { fields };
      const secret = fields.sealed ? this.#decrypt(Buffer.from(fields.sealed, 'base64')) : {};
      for (const [part, name] of SECRET) if (name in secret) fields[part][name] = secret[name];
      delete fields.signature;
      delete fields.sealed;
      return { fields, stamp: signed[1], at: Number(signed[2]) };
    } catch {
      return { skip: 'malformed' };
    }
  }

  #decrypt(data) {
    const cipher = crypto.createDecipheriv('aes-256-gcm', this.#cipherKey, data.subarray(0, 12));
    cipher.setAuthTag(data.subarray(-16));
    return JSON.parse(Buffer.concat([cipher.update(data.subarray(12, -16)), cipher.final()]));
  }
}

// Half of a surrogate pair, which slicing a string can leave, is not JSON that Python reads.
const json = (value) => JSON.stringify(value, (_, each) => (typeof each === 'string' ? each.toWellFormed() : each));

module.exports = { Wire };
