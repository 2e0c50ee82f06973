// Sends a request as `fetch` does, and tells how much of its body has gone out. Only XMLHttpRequest knows that.

/**
 * @param {string} url
 * @param {{method: string, headers: Record<string, string>, body?: Blob | string, signal: AbortSignal}} init
 * @param {(share: number) => void} onProgress
 * @returns {Promise<Response>}
 */
export function fetchWithProgress(url, { method, headers, body, signal }, onProgress) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const request = new XMLHttpRequest();
    request.open(method, url);
    for (const [name, value] of Object.entries(headers)) request.setRequestHeader(name, value);
    request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    request.onload = () => {
      const retry = { "Retry-After": request.getResponseHeader("Retry-After") ?? "" };
      resolve(new Response(request.responseText, { status: request.status, headers: retry }));
    };
    request.onerror = request.onabort = () => reject(signal.reason ?? new Error("the connection failed"));
    signal.addEventListener("abort", () => request.abort());
    request.send(body);
  });
}
