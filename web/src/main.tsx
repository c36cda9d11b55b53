import { render } from "preact";
import "uplot/dist/uPlot.min.css";
import { App } from "./app";
import "./styles/base.css";
import "./styles/chart.css";
import "./styles/layout.css";
import "./styles/views.css";

render(<App />, document.body);
