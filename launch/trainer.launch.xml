<launch>
  <!-- On the car, or on the machine that the cars upload to. -->
  <arg name="run_dir" default="runs/car" description="The run whose bags to learn from."/>
  <arg name="config" default="" description="A YAML config. Default: the run's own, or else the defaults."/>
  <arg name="set" default="" description="Changes to the config, as key=value with spaces between."/>
  <arg name="preload" default="" description="Recordings, or folders of them, to ingest first, with spaces between."/>
  <arg name="dashboard" default="false" description="Whether to serve the dashboard, which prints its link."/>
  <arg name="dashboard_host" default="127.0.0.1" description="The address that it listens on. 0.0.0.0 lets a phone reach it."/>
  <arg name="dashboard_port" default="0" description="Its port. 0 is the first free one from 8770."/>
  <arg name="camera_height_m" default="0.0" description="For drawing paths on its picture. 0 is the config's camera.height_m."/>

  <node pkg="rc_car_rl" exec="trainer" output="screen">
    <param name="run_dir" value="$(var run_dir)" type="str"/>
    <param name="config" value="$(var config)" type="str"/>
    <param name="set" value="$(var set)" type="str"/>
    <param name="preload" value="$(var preload)" type="str"/>
    <param name="stop_with_parent" value="true"/>
  </node>
  <!-- If it fails, the rest goes on. -->
  <node pkg="rc_car_rl" exec="dashboard" output="screen" if="$(var dashboard)">
    <param name="run_dir" value="$(var run_dir)" type="str"/>
    <param name="config" value="$(var config)" type="str"/>
    <param name="set" value="$(var set)" type="str"/>
    <param name="stop_with_parent" value="true"/>
    <param name="host" value="$(var dashboard_host)" type="str"/>
    <param name="port" value="$(var dashboard_port)"/>
    <param name="camera_height_m" value="$(var camera_height_m)"/>
  </node>
</launch>
