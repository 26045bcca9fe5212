// What `millrace check` learns, about a source or a sink.

export interface Finding {
  /** An error stops delivery or can lose data. What could not be checked is a warning, never ok. */
  level: 'ok' | 'warning' | 'error';
  /** Such as `queue orders`. */
  subject: string;
  /** No field of a finding ever holds a password. */
  message: string;
  fix?: string | undefined;
  /** The fix as a line for a POSIX shell. */
  command?: string | undefined;
}

/** Creates findings about one subject. */
export function about(subject: string) {
  const at =
    (level: Finding['level']) =>
    (message: string, fix?: string, command?: string): Finding => ({ level, subject, message, fix, command });
  return { ok: at('ok'), warning: at('warning'), error: at('error') };
}

/** A command line in which each word stays one word, whatever it holds. */
export function shell(...words: string[]): string {
  return words.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(' ');
}
