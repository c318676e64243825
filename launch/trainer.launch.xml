<launch>
  <!-- On the car, or on the machine that the cars upload to. -->
  <arg name="run_dir" default="runs/car" description="The run whose bags to learn from."/>
  <arg name="config" default="" description="A YAML config. Default: the run's own, or else the defaults."/>
  <arg name="set" default="" description="Changes to the config, as key=value with spaces between."/>
  <arg name="preload" default="" description="Recordings, or folders of them, to ingest first, with spaces between."/>

  <node pkg="rc_car_rl" exec="trainer" output="screen">
    <param name="run_dir" value="$(var run_dir)" type="str"/>
    <param name="config" value="$(var config)" type="str"/>
    <param name="set" value="$(var set)" type="str"/>
    <param name="preload" value="$(var preload)" type="str"/>
    <param name="stop_with_parent" value="true"/>
  </node>
</launch>
