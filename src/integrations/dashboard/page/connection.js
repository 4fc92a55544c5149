// Receives the stream of frames, and reconnects when it is lost.

const RETRY_AFTER = 1000;
/** The first frame has every setting, and can take long on a poor connection. */
const FIRST_FRAME_WITHIN = 30_000;
/**
 * A browser allows only six connections to a host, so a hidden tab disconnects. It fetches one frame this often to
 * update its title.
 */
const HIDDEN_EVERY = 10_000;

/** Calls `onFrame` with each frame, and `onLost` with the reason whenever the stream is lost. */
function subscribe(onFrame, onLost) {
  let source;
  let timer;
  const after = (delay, action) => {
    clearTimeout(timer);
    timer = setTimeout(action, delay);
  };
  const reconnect = (delay) => {
    source.close();
    after(document.hidden ? HIDDEN_EVERY : delay, connect);
  };
  const lose = (why) => {
    reconnect(RETRY_AFTER);
    onLost(why);
  };
  // A connection that has silently died raises no error.
  const expectFrame = (within) => after(within, () => lose("The service has stopped sending."));

  function connect() {
    source = new EventSource("?events");
    expectFrame(FIRST_FRAME_WITHIN);
    source.onerror = () => {
      const why = "too many viewers, an expired login, or the service is down";
      lose(source.readyState === EventSource.CLOSED ? `The stream was refused: ${why}.` : "Connection lost.");
    };
    source.onmessage = ({ data }) => {
      const frame = JSON.parse(data);
      if (document.hidden) reconnect();
      else expectFrame(3 * frame.period + 3000);
      onFrame(frame);
    };
  }

  document.addEventListener("visibilitychange", () => reconnect(0));
  connect();
}

