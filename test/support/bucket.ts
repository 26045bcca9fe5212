import { once } from 'node:events';
import { createServer } from 'node:http';

/**
 * Serves downloads as Cloud Storage's JSON API does, until the test ends. `objects` are by `BUCKET/NAME`. Each request
 * first takes a status from `failures`, if any is left.
 */
export async function serveObjects(t, objects, failures = []) {
  const asked = [];
  const server = createServer((request, response) => {
    const [, bucket, name] = /^\/storage\/v1\/b\/([^/]+)\/o\/([^/]+)\?alt=media$/.exec(request.url) ?? [];
    const key = `${bucket}/${decodeURIComponent(name)}`;
    asked.push(key);
    const status = failures.shift() ?? (key in objects ? 200 : 404);
    if (status === 'reset') return request.socket.destroy();
    response.writeHead(status, { 'content-type': 'application/json' });
    response.end(status === 200 ? objects[key] : JSON.stringify({ error: { code: status } }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  return { asked, env: { STORAGE_EMULATOR_HOST: `http://127.0.0.1:${server.address().port}` } };
}
