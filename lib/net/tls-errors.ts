// Why a TLS handshake failed, for every server that a `tls` section serves.
import { codeOf, describe } from '../errors.ts';

/** Each has the codes of Node or OpenSSL, a cause and a fix. */
const FAILURES: [RegExp, string, string][] = [
  [
    // Only this code says that the chain reached a trusted certificate, which was not a root.
    /^UNABLE_TO_GET_ISSUER_CERT$/,
    'its certificate leads to an intermediate authority in tls.ca, and not on to a root',
    'Add the root certificate to tls.ca',
  ],
  [
    /^UNABLE_TO_(VERIFY|GET_ISSUER)/,
    'its certificate is not trusted, or comes without its intermediate',
    'Set tls.ca to the root authority, with any intermediate that the server does not send',
  ],
  [/SELF_SIGNED/, 'its certificate is not trusted', 'Set tls.ca to the root authority of its certificate'],
  [
    /^CERT_HAS_EXPIRED/,
    'its certificate, or one that signed it, has expired',
    "Renew it, or check this machine's clock",
  ],
  [/^CERT_NOT_YET_VALID/, 'its certificate is not valid yet', "Check its dates and this machine's clock"],
  [/ALERT_CERTIFICATE_EXPIRED/, 'it says that the client certificate has expired', 'Renew tls.cert'],
  [
    /ALERT_UNSUPPORTED_CERTIFICATE/,
    'it refuses the client certificate as one made for another purpose',
    'Give tls.cert a certificate whose extended key usage has clientAuth',
  ],
  [
    /ALERT_(CERTIFICATE|UNKNOWN_CA|BAD_CERTIFICATE|HANDSHAKE)/,
    'it wants a client certificate that it trusts',
    'Check tls.cert and tls.key',
  ],
];

/** A cause and a fix, with no full stops. MongoDB's driver wraps the socket's error in its own. */
export function whyTlsFailed(error: unknown): [cause: string, fix: string] | undefined {
  const code = String(codeOf(error));
  if (/ALTNAME/.test(code)) {
    return [`its certificate is for another name (${describe(error).trim()})`, 'Set tls.servername to that name'];
  }
  if (/^ERR_OSSL/.test(code)) {
    return [`the TLS settings are unusable (${describe(error)})`, 'Check tls.cert, tls.key and tls.passphrase'];
  }
  const [, cause, fix] = FAILURES.find(([pattern]) => pattern.test(code)) ?? [];
  if (cause && fix) return [cause, fix];
  return error instanceof Error && error.cause ? whyTlsFailed(error.cause) : undefined;
}
